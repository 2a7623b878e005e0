#!/usr/bin/env python3
"""Talks to `generate` in text, with the model's own tokenizer and chat template."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any

import transformers


def read_reply(stream: IO[str]) -> Iterator[int]:
    digits = ""
    while (letter := stream.read(1)) != "\n":
        if not letter:
            sys.exit(1)  # The program has said why it stopped.
        if letter == " ":
            yield int(digits)
        digits = "" if letter == " " else digits + letter


def show_reply(tokenizer: Any, stream: IO[str]) -> str:
    """Prints the text as it comes. A character may take several tokens, and is shown when it is whole."""
    tokens, shown = [], ""
    for token in read_reply(stream):
        tokens.append(token)
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print()
    return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the model's folder")
    parser.add_argument("command", nargs="+", help="the program `generate`, and its argument")
    arguments = parser.parse_args()
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
    messages = []
    with subprocess.Popen(arguments.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdin and program.stdout
        for line in sys.stdin:
            messages.append({"role": "user", "content": line.strip()})
            text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            print(*tokenizer.encode(text, add_special_tokens=False), file=program.stdin, flush=True)
            messages.append({"role": "assistant", "content": show_reply(tokenizer, program.stdout)})


if __name__ == "__main__":
    main()
