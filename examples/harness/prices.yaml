# SIMULATED prices, in US dollars per million tokens.
simulated-model: {input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}
