"""A curl command for each route of the API's page. A path's parameters are variables of the shell."""

from typing import Any

_TOKEN = '-H "Authorization: Bearer $BISECTOR_TOKEN"'
_SIGNATURE = """sha256=$(printf '{}' | openssl dgst -sha256 -hmac "$BISECTOR_GITHUB_SECRET" -r | cut -d' ' -f1)"""
_PING = """-H 'X-GitHub-Event: ping' -H "X-GitHub-Delivery: $(date +%s)" -d '{}'"""


def curl(address: str, method: str, route: str, operation: dict[str, Any]) -> str:
    url = f'"{address}{route.replace("{", "${")}"'
    if route == "/webhooks/github":
        return f'curl {url} {_PING} -H "X-Hub-Signature-256: {_SIGNATURE}"'
    words = ["curl", *([] if method == "get" else ["-X", method.upper()]), url]
    if "security" in operation:
        words.append(_TOKEN)
    if route.endswith("/events"):
        words.append("-N")
    if body := operation.get("requestBody", {}).get("content"):
        if "multipart/form-data" in body:
            words.append("-F repro=@train.py -F good=1.4.0" + ("" if route.endswith("/watches") else " -F bad=1.7.1"))
        elif "timeout" in body["application/json"]["schema"]["properties"]:
            words.append("""-H 'Content-Type: application/json' -d '{"timeout": 600}'""")
    return " ".join(words)
