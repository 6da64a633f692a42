"""Reads whole stacks from a profile's stable SQL views."""

import sqlite3
from collections import namedtuple
from contextlib import closing

from support import expect_enough

Frame = namedtuple("Frame", "function file line last_line code offset library machinery cut")
# Alike samples. The frames are outermost first.
Tally = namedtuple("Tally", "frames category thread labels samples seconds")


def line_of(code, text):
    """The number of the one line that holds `text`."""
    [number] = [number for number, line in enumerate(code.split("\n"), 1) if text in line]
    return number


def tallies(profile):
    with closing(sqlite3.connect(profile.path)) as database:
        database.text_factory = lambda text: text.decode(errors="surrogateescape")
        nodes = {row[0]: (row[1], Frame(*row[2:])) for row in database.execute(
            f"SELECT stack, caller, {', '.join(Frame._fields)} FROM vmscope_stacks")}
        labels = {}
        for number, key, value in database.execute("SELECT * FROM vmscope_labels"):
            labels.setdefault(number, {})[key] = value
        found = []
        for stack, category, thread, label_set, *amounts in database.execute(
                "SELECT stack, category, thread, labels, samples, seconds FROM vmscope_samples"):
            frames = []
            while stack:
                stack, frame = nodes[stack]
                frames.append(frame)
            found.append(Tally(frames[::-1], category, thread, labels.get(label_set, {}), *amounts))
    return found


def names(tally):
    """The functions of the program in a stack, outermost first."""
    return [frame.function for frame in tally.frames if not frame.machinery]


def guest_frames(tally):
    return [frame for frame in tally.frames if frame.file and not frame.library
            and not frame.machinery]


def under(found, function):
    return [tally for tally in found if function in names(tally)]


def percent(found, holds):
    """The share of the time for which `holds` is true; there must be enough to tell."""
    expect_enough(sum(tally.samples for tally in found), 50)
    return 100 * (sum(tally.seconds for tally in found if holds(tally))
                  / sum(tally.seconds for tally in found))


def view(profile, query):
    return profile.json("report", "--view", query)


def notes(profile):
    with closing(sqlite3.connect(profile.path)) as database:
        return " ".join(text for text, in database.execute("SELECT text FROM vmscope_notes"))
