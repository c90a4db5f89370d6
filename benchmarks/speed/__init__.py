"""Speed beside LangChain, LlamaIndex and mem0: `python -m benchmarks.speed --help`."""
