"""inputs -> manifest -> blocks -> batches of typed columns."""
