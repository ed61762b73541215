"""Kim, Liu and Desmarais (2023)."""
