"""Armed groups that move by projected actor locations (Kim, Liu and Desmarais, 2023)."""
