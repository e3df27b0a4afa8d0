"""A mock for the parts of GitHub's REST API that Bisector uses, with their documented limits and errors."""

import itertools
import json
import re
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

from tests.rig.loopback import Loopback


class GitHub(Loopback):
    def __init__(self):
        super().__init__()
        self.documents, self.created = {}, defaultdict(list)
        # Answers to give to the next creations. With `lose_answer`, one is stored and its answer never arrives.
        self.refusals, self.lose_answer = [], False
        self._ids = itertools.count(1)

    def answer(self, request):
        address = urlsplit(request.path)
        if address.path in self.documents:
            return 200, {}, self.documents[address.path]
        if not re.fullmatch(r"/repos/team/.*/(issues|comments|comments/\d+)", address.path):
            return 404, {}, {"message": "Not Found"}
        if not request.headers.get("User-Agent"):
            return 403, {}, {"message": "Please make sure your request has a User-Agent header"}
        if request.headers.get("Authorization") not in ("Bearer github-secret", "Bearer read-only"):
            return 401, {}, {"message": "Bad credentials"}
        if request.method != "GET" and request.headers["Authorization"] == "Bearer read-only":
            return 403, {}, {"message": "Resource not accessible by integration"}
        if request.method == "PATCH":
            number = int(address.path.rpartition("/")[2])
            (item,) = (item for items in self.created.values() for item in items if item.get("id") == number)
            item.update(json.loads(request.body))
            return 200, {}, item
        items = self.created[address.path]
        if request.method == "GET":
            query = parse_qs(address.query)
            page, size = int(query.get("page", [1])[0]), min(100, int(query.get("per_page", [30])[0]))
            following = f'<{self.url}{address.path}?per_page={size}&page={page + 1}>; rel="next"'
            return 200, {"Link": following} if page * size < len(items) else {}, items[(page - 1) * size : page * size]
        if self.refusals:
            return self.refusals.pop(0)
        item = json.loads(request.body) | {"id": next(self._ids)}
        if len(item["body"]) > 65_536 or len(item.get("title", "")) > 256:
            return 422, {}, {"message": "Validation Failed"}
        items.append(item)
        lost, self.lose_answer = self.lose_answer, False
        return (502, {}, {}) if lost else (201, {}, item)
