"""Limited keys of the API tests' server: each opens `NAME` and `NAME-*`."""

KEYS = {"ann": "ann-0123456789abcdef", "bob": "bob-0123456789abcdef"}
FLAGS = [f"--limited-key={name}{rest}={key}" for name, key in KEYS.items() for rest in ("", "-*")]
