"""JSON text cut into documents and list items as it arrives, however it is laid out."""

import re
from collections.abc import Iterator

import msgspec

from tolerate.sources.streams import TOO_DEEP, Piece, Stream

_ANY_VALUE = msgspec.json.Decoder(msgspec.Raw)
_NOT_SPACE = re.compile(rb"[^ \t\r\n]")
_FAULT = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_CUT = "it ends early, so the file is cut short"
# A fault this near the end of what has arrived may only be half a number, word or escape.
_LONGEST_TOKEN = 16


def json_pieces(stream: Stream) -> Iterator[Piece]:
    scanner = _Scanner(stream)
    while scanner.peek():
        if scanner.take(b"["):
            for _ in scanner.members(b"]"):
                yield from _document(scanner, stream)
        elif scanner.take(b"-"):
            # As in YAML, `---` may stand between documents.
            scanner.expect(b"-")
            scanner.expect(b"-")
        else:
            yield from _document(scanner, stream)


def _document(scanner: "_Scanner", stream: Stream) -> Iterator[Piece]:
    line = scanner.line()
    if not scanner.take(b"{"):
        yield stream.piece(scanner.value(), line)
        return
    fields: list[bytes] = []
    for _ in scanner.members(b"}"):
        if scanner.peek() != b'"':
            scanner.expect(b'"')
        key = scanner.value().rstrip()
        scanner.expect(b":")
        if key == b'"items"' and scanner.take(b"["):
            head = b"{%b}" % b",".join(fields)
            for _ in scanner.members(b"]"):
                item_line = scanner.line()
                yield stream.piece(scanner.value(), item_line, head)
            fields.append(b'"items":[]')
        else:
            fields.append(b"%b:%b" % (key, scanner.value()))
    yield stream.piece(b"{%b}" % b",".join(fields), line)


class _Scanner:
    """Steps over the punctuation around values. msgspec reads the values themselves."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._text = b""
        self._at = self._counted = 0
        self._line = 1

    def peek(self) -> bytes:
        """The next character that is not a space; empty at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._more():
                return b""
        self._at = found.start()
        return found[0]

    def take(self, mark: bytes) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def expect(self, mark: bytes) -> None:
        if not self.take(mark):
            raise self._fault(f"expected '{mark.decode()}'" if self.peek() else _CUT)

    def members(self, closing: bytes) -> Iterator[None]:
        """Stops before each member of the list or object that has just been opened."""
        if self.take(closing):
            return
        yield
        while not self.take(closing):
            self.expect(b",")
            yield

    def line(self) -> int:
        """That of whatever comes next."""
        self.peek()
        return self._count_lines()

    def value(self) -> bytes:
        while True:
            # msgspec cannot stop after one value, but its complaint says where the next thing starts.
            problem, length = self._first_fault()
            if problem == "trailing characters":
                end = self._at + length - 1
                break
            end = self._at + length
            if end + _LONGEST_TOKEN < len(self._text) or not self._more():
                if not problem:
                    break
                self._at = end
                raise self._fault(problem)
        text, self._at = self._text[self._at : end], end
        return text

    def _first_fault(self) -> tuple[str, int]:
        rest = memoryview(self._text)[self._at :]
        try:
            _ANY_VALUE.decode(rest)
        except msgspec.DecodeError as error:
            found = _FAULT.match(str(error))
            return (found[1], int(found[2])) if found else (_CUT, len(rest))
        except RecursionError as error:
            raise self._stream.refusal(TOO_DEEP, self._count_lines()) from error
        return "", len(rest)

    def _more(self) -> bool:
        if chunk := self._stream.read():
            self._count_lines()
            self._text = self._text[self._at :] + chunk
            self._at = self._counted = 0
        return bool(chunk)

    def _count_lines(self) -> int:
        self._line += self._text.count(b"\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fault(self, problem: str) -> Exception:
        return self._stream.refusal(f"not valid JSON: {problem}", self._count_lines())
