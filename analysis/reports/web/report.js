// What scripts add to a report: pictures that answer to the pointer, and each district's card.
import { districtCard, districtSearch, firstFigures } from "./cards.js";
import { h } from "./elements.js";
import { chartFigure, mapFigure } from "./figures.js";

function zoomButtons(camera) {
  const zoom = (sign, label, times) =>
    h(
      "button",
      { type: "button", "aria-label": label, onclick: () => camera.move(camera.zoom * times) },
      sign,
    );
  return h("div.zoom", {}, zoom("+", "Zoom in", 2), zoom("−", "Zoom out", 0.5));
}

function enliven({ pictures, districts, cards }) {
  const maps = [];
  let [chosen, opener] = [null, null];
  const shaded = pictures.find(({ type, values }) => type === "map" && values);
  const card = cards && districtCard(districts, cards, shaded, choose);
  const outline = (map) => map.outline("inspected", chosen === null ? [] : [chosen]);

  function choose(index) {
    if (chosen === null) opener = document.activeElement;
    chosen = index;
    maps.forEach(outline);
    card?.show(index);
    // Focusing the search box again would bring up a phone's keyboard.
    if (index === null && !matchMedia("(pointer: coarse)").matches)
      opener?.focus({ preventScroll: true });
  }

  function liveMap(picture) {
    const more = (index) => cards && firstFigures(cards, index, picture.title);
    const { element, map } = mapFigure(picture, districts, { onpick: choose, more });
    map.camera.onmove = () => map.aim();
    element.append(zoomButtons(map.camera));
    maps.push(map);
    outline(map);
    return element;
  }

  // A picture comes alive as it nears the screen, so that a long page opens at once.
  const draw = { map: liveMap, chart: (picture) => chartFigure(picture).element };
  const nearing = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        const picture = pictures[target.dataset.picture];
        nearing.unobserve(target);
        if (picture.type in draw) target.append(draw[picture.type](picture));
      }
    },
    { rootMargin: "200px" },
  );
  document.querySelectorAll("[data-picture]").forEach((holder) => nearing.observe(holder));
  if (!card) return;

  document.querySelector(".finder").replaceChildren(districtSearch(districts, choose));
  document.body.append(card.element);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#district-"]');
    if (!link) return;
    event.preventDefault();
    choose(Number(link.getAttribute("href").slice("#district-".length)));
  });
}

enliven(JSON.parse(document.getElementById("figures").textContent));
