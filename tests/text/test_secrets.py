import pytest

from memory_rag.text.secrets import masked

BODY = "a1B2c3D4e5" * 4
KEYS = [
    "AKIA" + "IOSFODNN7EXAMPLE",
    "ghp_" + BODY[:36],
    "github_pat_" + BODY * 2,
    "sk-ant-api03-" + BODY * 2,
    "sk-proj-" + BODY,
    "xoxb-" + "1234567890-1234567890-" + BODY[:24],
    "sk_live_" + BODY,
    "AIza" + BODY[:35],
    "glpat-" + BODY[:20],
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + BODY,
    f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{BODY}\n{BODY}\n-----END RSA {'PRIVATE'} KEY-----",
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
@pytest.mark.parametrize("before", ["Use ", "x " * 3_999 + "y "])
def test_a_key_is_masked_whole(key, before):
    assert masked(f"{before}{key}. Then deploy.") == f"{before}[masked]. Then deploy."


@pytest.mark.parametrize(
    "form",
    [
        "postgres://app:{}@db/app",
        "redis://:{}@cache:6379",
        "curl -sS -u admin:{} localhost",
        "mysql --password {} shop",
        "deploy --auth-token '{}'",
        "DB_PASS={}",
        "ENCRYPTION_KEY={}",
        "DB_PASSWORD={}",
        '"api_key": "{}"',
        "Authorization: Bearer {}",
        "my password is {} now",
        "AWS_SECRET_ACCESS_KEY = {}",
    ],
)
def test_a_secret_is_masked_where_it_stands(form):
    assert masked(form.format("hunter2hunter2hunter2")) == form.format("[masked]")


def test_ordinary_code_and_talk_stay():
    text = (
        "sort_key=column2 --token $TOKEN --password-file secrets.txt http://:8080/a "
        "Revert 3f786850e387550fdab836ed7e6dc881de23001b; token = read_token(path2); password: str; "
        'api_key=os.environ["KEY"]; the token is expired; pip install scikit-learn task-queue-for-the-second-stage.'
    )
    assert masked(text) == text
