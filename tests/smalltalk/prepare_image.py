"""Copies Scratch's image so that it evaluates the file named after it on the VM's command line.

Usage: prepare_image.py SCRATCH_IMAGE COPY

Scratch ignores that argument, and nothing in it can be made to run code from outside. So one method
of the copy, SystemDictionary>>readDocumentFile, is rewritten in place to

    Compiler evaluate:
        (FileStream readOnlyFileNamed: (self getSystemAttribute: 2)) contentsOfEntireFile
"""

import struct
import sys
from pathlib import Path

FORMAT = 6502  # 32-bit references, no closures
GLOBALS = [b"Compiler", b"FileStream"]
SELECTORS = [b"getSystemAttribute:", b"readOnlyFileNamed:", b"contentsOfEntireFile", b"evaluate:"]
BYTECODES = bytes.fromhex("40 41 70 77 e2 e3 d4 e5 87 78")
SMALLTALK = 8  # its index among the special objects
FIRST_BYTE_FORMAT, FIRST_METHOD_FORMAT = 8, 12


class Image:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        version, self.header_size, _, self.base, self.special = struct.unpack_from("<5I", data)
        if version != FORMAT:
            raise SystemExit(f"this is not a little-endian image of format {FORMAT}")

    def offset(self, oop: int) -> int:
        return int(oop - self.base + self.header_size)

    def word(self, oop: int, index: int) -> int:
        """Word 0 is the object's header."""
        return int(struct.unpack_from("<I", self.data, self.offset(oop) + 4 * index)[0])

    def format(self, oop: int) -> int:
        return self.word(oop, 0) >> 8 & 15

    def size(self, oop: int) -> int:
        header = self.word(oop, 0)
        return (header & 0xfc if header & 3 else self.word(oop, -2) & ~3) - 4

    def fields(self, oop: int) -> list[int]:
        return [self.word(oop, index + 1) for index in range(self.size(oop) // 4)]

    def text(self, oop: int) -> bytes:
        if oop & 1 or not FIRST_BYTE_FORMAT <= self.format(oop) < FIRST_METHOD_FORMAT:
            return b""
        start = self.offset(oop) + 4
        return bytes(self.data[start:start + self.size(oop) - (self.format(oop) & 3)])

    def methods(self, behavior: int) -> dict[bytes, tuple[int, int]]:
        """A selector's text -> the selector and its method."""
        _, array, *selectors = self.fields(self.fields(behavior)[1])
        return {self.text(pair[0]): pair for pair in zip(selectors, self.fields(array))}


def rewrite(image: Image) -> None:
    smalltalk = image.fields(image.special)[SMALLTALK]
    bindings = {image.text(image.fields(entry)[0]): entry
                for entry in image.fields(image.fields(smalltalk)[1]) if image.size(entry)}
    methods = {}
    for name in [*GLOBALS, b"SystemDictionary"]:
        behavior = image.fields(bindings[name])[1]
        methods.update(image.methods(behavior))
        methods.update(image.methods(image.word(behavior, -1) & ~3))  # its metaclass
    literals = [bindings[name] for name in GLOBALS] + [methods[name][0] for name in SELECTORS]
    method = methods[b"readDocumentFile"][1]
    header = len(literals) << 10 | 1
    body = struct.pack(f"<{len(literals) + 1}I", header, *literals) + BYTECODES
    if len(body) + 8 > image.size(method):
        raise SystemExit("readDocumentFile is too small to rewrite")
    start = image.offset(method) + 4
    image.data[start:start + image.size(method)] = body.ljust(image.size(method), b"\0")


if __name__ == "__main__":
    original = Image(Path(sys.argv[1]).read_bytes())
    rewrite(original)
    Path(sys.argv[2]).write_bytes(original.data)
