# The scripted model's SIMULATED prices, in US dollars per million tokens. Copy this into your experiments folder.
simulated-model: {input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}
