"""The tags and tables of an HTML report, read without a browser."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        # The rows of each section's table, by the section's id.
        self.tags, self.tables, self._rows, self._in_cell = [], {}, [], False
        self.feed(source)

    @property
    def rows(self):
        return self.tables.get("map", [])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "section":
            self._rows = self.tables[dict(attributes)["id"]] = []
        if tag == "tr":
            self._rows.append([])
        if tag in ("th", "td"):
            self._rows[-1].append("")
        self._in_cell = tag in ("th", "td", "button") or (self._in_cell and tag == "span")

    def handle_endtag(self, _tag):
        self._in_cell = False

    def handle_data(self, data):
        if self._in_cell:
            self._rows[-1][-1] += data
