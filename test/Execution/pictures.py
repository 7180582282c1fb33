"""Reads what a picture says back from its SVG."""

import re
import xml.etree.ElementTree as ET

import numpy as np

SVG = "{http://www.w3.org/2000/svg}"


def numbers_in(text):
    """Those of a list such as "0-3,8,12,...,24"."""
    numbers, words = [], iter(text.split(","))
    for word in words:
        if word == "...":
            step = numbers[-1] - numbers[-2]
            numbers += range(numbers[-1] + step, int(next(words)) + 1, step)
        else:
            first, _, last = word.partition("-")
            numbers += range(int(first), int(last or first) + 1)
    return numbers


def _bytes(text):
    return int(text.split()[0].replace(",", ""))


def _lines(group):
    """With what is cut short spelled out."""
    return [
        text.findtext(f"{SVG}title") if text.text.endswith("...") else text.text
        for text in group.findall(f"{SVG}text")
    ]


class Figure:
    def __init__(self, group):
        self.lines = _lines(group)
        self.name = self.lines[0]
        boxes = group.iter(f"{SVG}rect")
        self.boxes = {tip: box for box in boxes if (tip := box.findtext(f"{SVG}title"))}
        texts = group.iter(f"{SVG}text")
        self.labels = {text.findtext(f"{SVG}title"): text.text for text in texts}

    def listed(self, words):
        """The numbers in the line that starts with these words."""
        found = [line.split()[-1] for line in self.lines if line.startswith(words)]
        return numbers_in(found[0]) if found else []

    def blocks(self):
        """Each as an index into the tensor, with the ranks that hold it."""
        for tip in self.boxes:
            index, ranks = re.fullmatch(r"\[(.*)\] on ranks? (.*)", tip).groups()
            spans = re.findall(r"(\d+):(\d+)", index)
            yield tuple(slice(int(start), int(end)) for start, end in spans), numbers_in(ranks)

    def matrix(self, rows, ranks_per_row=1):
        """Bytes by sender and receiver."""
        matrix = np.zeros((rows, rows), np.int64)
        for tip in self.boxes:
            *ends, size = re.fullmatch(r"ranks? (\S+) to ranks? (\S+): (.*)", tip).groups()
            matrix[tuple(numbers_in(end)[0] // ranks_per_row for end in ends)] = _bytes(size)
        assert matrix.sum() == _bytes(self.lines[2])
        return matrix


class Picture:
    def __init__(self, svg):
        self.root = ET.fromstring(svg)
        self.legend, sections = "", {}
        for section in self.root.findall(f"{SVG}g"):
            heading, *legend = _lines(section)
            self.legend += "\n".join([heading, *legend, ""])
            sections[heading.split()[0]] = [Figure(each) for each in section.findall(f"{SVG}g")]
        self.signature = sections.get("Arguments", [])
        self.inner_values = sections.get("Values", [])
        self.exchanges = sections.get("Traffic", [])

    def __getitem__(self, name):
        figures = self.signature + self.inner_values + self.exchanges
        [figure] = [each for each in figures if name in (each.name, each.lines[1][len("and ") :])]
        return figure
