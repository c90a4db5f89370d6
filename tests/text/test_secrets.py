import time

import pytest

from memory_rag.text.secrets import is_secret_content, masked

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


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("run it with DB_PASSWORD={} please", "swordfish"),
        ("PGPASSWORD={} psql -h db", "swordfish"),
        ("export MYSQL_PWD='{}'", "open sesame"),
        ('{{"password": "{}", "user": "a"}}', "a b$"),
        ("mysql -u root -p{} shop", "swordfish"),
        ("mysqldump -p'{}' shop", "a b"),
        ("sshpass -p {} ssh -p2222 host", "swordfish"),
        ("docker login -u me -p {}", "swordfish"),
        ("db:\n  password: {}\n  port: 5432", "swordfish"),
        ("Server=db;Uid=sa;Pwd={};", "swordfish"),
        ("<password>{}</password>", "swordfish"),
        ("**Password:** `{}`", "swordfish"),
        ("Site: bank | Password: {} | Note: old", "swordfish"),
        ("CREATE USER app WITH PASSWORD '{}';", "swordfish"),
        ("İé \udc80 postgres://app:{}@db/app", "sw0rd!fish"),
        ("The file has:\n{} user:dana", BODY),
    ],
)
def test_a_password_needs_no_digit(form, secret):
    assert masked(form.format(secret)) == masked(form.format("[masked]")) == form.format("[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p build && ssh -p2222 host && mysql -p shop && mysql -P3306 -h db",
        'DB_PASSWORD=$DB_PASSWORD PGPASSWORD="${PASS}" API_KEY=<your key> PWD=/home/dana BYPASS=always',
        "connect(user=user, password=password)\nself.password = given\npassword = getpass()\npassword: None",
        "Password: ask the front desk for it.",
        f"The file starts with -----BEGIN {'PRIVATE'} KEY----- and is kept in the safe.",
        "APB1PERIPHBASE and CONFIG_SND_SOC_INTEL_SKL_HDA_DSP_GENERIC_MACH",
    ],
)
def test_what_only_speaks_of_secrets_stays(text):
    assert masked(text) == text


VALUE = "Zq7x04Kp9vLm2"
SURE = [
    'password: str = "§"',
    'os.environ["API_KEY"] = "§"',
    'os.getenv("DB_PASSWORD", "§")',
    "- name: DB_PASSWORD\n  value: §\n- name: PORT\n  value: 80",
    "password: |\n  §\nport: 80",
    "password: >-\r\n  §\r\nport: 80",
    "ENV DB_PASSWORD §",
    "define('DB_PASSWORD', '§');",
    '<add key="Password" value="§"/>',
    "[db]\npass = §",
    "machine h login bob password §",
    "| Site | Password | Note |\n|--|--|--|\n| bank | § | old |\n|| `§` | a |\n| shop | | b |\n\na | b | c",
    "Password | Site\n--|--\n§ | bank",
    'var password string = "§"',
    'char password[] = "§";',
    'variable "db_password" {\n  default = "§"\n}',
    '{"name": "DB_PASSWORD", "value": "§"}',
]
UNSURE = [
    '#define WIFI_PASSWORD "§"',
    'user.setPassword("§");',
    'process.env.GITHUB_TOKEN || "§"',
    'password = SecretStr("§")',
    'password <- "§"',
    "machine h\n  login bob\n  password §",
    "| Password | § |",
    "password:\n  §",
    "auth: {user: 'bob', pass: '§'}",
]


@pytest.mark.parametrize(
    ("form", "secret"), [*((form, VALUE) for form in SURE + UNSURE), *((form, "swordfish") for form in SURE)]
)
def test_a_value_is_masked_after_a_name_and_some_syntax(form, secret):
    wanted = form.replace("§", "[masked]")
    assert masked(form.replace("§", secret)) == masked(wanted) == wanted


@pytest.mark.parametrize(
    "text",
    [
        'password: str = ""\nos.getenv("DB_PASSWORD", "")\nos.environ["API_KEY"] = api_key',
        'fields = ["password", "address1"]\nlabel("password", "Type it here")',
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db",
        '- name: DB_PASSWORD\n  value: ${DB_PASSWORD}\nENV DB_PASSWORD "$DB_PASSWORD"\nENV PASSWORD_FILE secret.txt',
        "Hash the password (sha256) first. The second pass takes 20ms.\ntry:\n    pass\nexcept OSError:\n    pass",
        "| Token | Password rules |\n|--|--|\n| NAME | twelve letters |",
        "| Host | Password |\n|--|--|\n| a | none |\n| b | - |",
    ],
)
def test_a_name_with_no_literal_value_stays(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        ("passwords.md", f"bank {VALUE}\n", True),
        ("my logins.md", f"# Mine\n\n- bank: dana `{VALUE}`\n- shop: swordfish\n", True),
        ("passwords.md", "# Passwords\n\nUse twelve characters or more.\n\n- Hash with Argon2id\n- No SHA256\n", False),
        ("passwords.md", "", False),
        ("tokens.md", f"bank {VALUE}\n", False),
    ],
)
def test_a_list_of_passwords_is_told_from_a_page_about_them(name, text, is_secret):
    assert is_secret_content(text.encode(), name) == is_secret


@pytest.mark.parametrize(
    "piece",
    [
        *("password=", "a1", "://a:", "mysql -p ", f"-----BEGIN {'PRIVATE'} KEY-----", "eyJ"),
        *("password ", "password-", "password: |\n ", "|password|\n|-|\n", "|password|\n"),
    ],
)
def test_a_long_line_of_cues_takes_little_time(piece):
    began = time.process_time()
    masked(piece * (100_000 // len(piece)))
    assert time.process_time() - began < 10
