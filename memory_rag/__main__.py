from memory_rag.cli import run

run()
