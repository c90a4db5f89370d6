import os
import socket
import subprocess
import sys

from memory_rag.text.tokens import count_tokens


def test_a_special_token_is_plain_text():
    assert count_tokens("<|endoftext|>") > 1


def test_without_a_vocabulary_or_a_network_counts_are_cautious_and_one_warning_is_given(tmp_path):
    text = "The refund window is 30 days. 本店九点关门。ERR_CONN_42"
    code = f"from memory_rag.text.tokens import count_tokens; count_tokens('a'); print(count_tokens({text!r}))"
    with socket.create_server(("127.0.0.1", 0)) as silent:  # A proxy that accepts and never answers.
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        offline = {"TIKTOKEN_CACHE_DIR": str(tmp_path), "HTTPS_PROXY": proxy, "https_proxy": proxy, "no_proxy": ""}
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | offline, capture_output=True, text=True, timeout=120
        )
    assert int(done.stdout) >= count_tokens(text)
    assert done.stderr.count("estimates") == 1
