// What the browser keeps: each tab's document with its history, and the files that it names.

const FILE_DAYS = 30;

/** Storage can be full or forbidden, and the page must go on without it. */
function attempt(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

export const recall = (key, storage = "sessionStorage") =>
  attempt(() => JSON.parse(window[storage].getItem(`marchland ${key}`)));

/** Whether it could be kept. Session storage is a tab's own, and local storage outlasts it. */
export const retain = (key, value, storage = "sessionStorage") =>
  attempt(() => window[storage].setItem(`marchland ${key}`, JSON.stringify(value)) ?? true);

/** The result of one request to the store of files, or null. */
function withFiles(use) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("marchland");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = reject;
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("files", "readwrite");
      const request = use(transaction.objectStore("files"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = reject;
      opening.result.close();
    };
  }).catch(() => null);
}

/** Files are kept by the hashes that the server gives them, until a month after their last use. */
export const retainFile = (hash, file) =>
  withFiles((files) => files.put({ file, used: Date.now() }, hash));

export const recallFile = async (hash) => (await withFiles((files) => files.get(hash)))?.file;

export function forgetOldFiles() {
  return withFiles((files) => {
    const walk = files.openCursor();
    walk.onsuccess = ({ target: { result: cursor } }) => {
      if (Date.now() - cursor?.value.used > FILE_DAYS * 864e5) cursor.delete();
      cursor?.continue();
    };
    return walk;
  });
}
