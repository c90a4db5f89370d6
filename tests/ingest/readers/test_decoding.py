import codecs
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag.checks import storable
from memory_rag.ingest.readers.plain import decode
from memory_rag.text.layout import UnreadableError

SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)
RUSSIAN = "Привет, как дела? Чайник закипает за четыре минуты."
CZECH = "Konvice vaří vodu čtyři minuty."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Größe: 5 € 水 🫖", "utf-8"),
        ("Größe: 5 € 水 🫖", "utf-8-sig"),
        ("Größe: 5 € 水 🫖", "utf-16"),
        ("Größe: 5 € 水 🫖", "utf-32"),
        ("No mark here", "utf-16-le"),
        ("No mark here", "utf-16-be"),
        (RUSSIAN, "utf-16-le"),
        ("café", "cp1252"),
        ("“Größe” — 5 € for the Aster\n————\n", "cp1252"),
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8_r"),
        ("返品の期限は三十日です。", "cp932"),
        ("返品の期限は三十日です。", "euc_jp"),
        ("返品の期限は三十日です。", "iso2022_jp"),
        ("这个水壶的退款期限是三十天，请保留收据。", "gbk"),
        ("환불 기간은 삼십 일입니다. 영수증을 보관하세요.", "cp949"),
        pytest.param("plain\n" * 20_000 + RUSSIAN * 20, "utf-8", id="after a long ASCII opening"),
        (CZECH, "cp1250"),
        ("Çaydanlık dört dakikada kaynar, ışığı söner.", "cp1254"),
    ],
)
def test_common_encodings_are_recognised(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_named_encoding_settles_what_cannot_be_guessed():
    assert decode(CZECH.encode("cp1250"), "cp1250") == CZECH


@pytest.mark.parametrize("actual", ["utf-8", "utf-16"])
def test_a_named_encoding_leaves_unicode_files_alone(actual):
    assert decode(CZECH.encode(actual), "cp1251") == CZECH


@pytest.mark.parametrize("encoding", ["klingon", "base64", "ascii"])
def test_an_encoding_that_cannot_be_right_is_named_in_the_error(encoding):
    with pytest.raises(UnreadableError, match=encoding):
        decode(RUSSIAN.encode("cp1251"), encoding)


def test_utf_8_that_was_cut_short_is_still_utf_8():
    assert decode("Größe über alles: 水".encode()[:-1]) == "Größe über alles: \ufffd"


def test_a_stray_nul_is_replaced():
    assert decode(b"The gate\0code is 5521, says the note.") == "The gate\ufffdcode is 5521, says the note."


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF16_LE, codecs.BOM_UTF8, b"\x89PNG\r\n"])
def test_random_bytes_are_refused(start):
    with pytest.raises(UnreadableError) as caught:
        decode(start + random.Random(1).randbytes(4000))
    assert caught.value.reason == "unsupported"


def test_binary_that_is_valid_utf_8_is_refused():
    with pytest.raises(UnreadableError, match="binary"):
        decode(b"\x01\x00\x02\x00\x03\x00\x04\x00" * 100)


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ('<meta charset="windows-1250">', "cp1250"),
        ("<?xml version='1.0' encoding='iso-8859-2'?>", "iso-8859-2"),
        ("#!/usr/bin/python\n# -*- coding: cp1250 -*-\n", "cp1250"),
    ],
)
def test_what_a_file_declares_goes_before_the_named_encoding(head, encoding):
    assert decode((head + CZECH).encode(encoding), "cp1251") == head + CZECH


def test_a_log_with_colours_is_text():
    line = "\x1b[31mERROR\x1b[0m the disk is full\n"
    assert decode(line.encode() * 9) == line * 9


@SEEDED
@given(st.sampled_from([b"", codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE, b"\x1b$B"]), st.binary(max_size=200))
def test_any_bytes_give_storable_text_or_a_refusal(start, data):
    try:
        text = decode(start + data)
    except UnreadableError:
        return
    assert text == storable(text)


@SEEDED
@given(st.text("aZ9 .äßčЖλש水ん한€🫖"), st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_unicode_files_round_trip(text, encoding):
    assert decode(f"Note: {text}".encode(encoding)) == f"Note: {text}"


def test_wide_characters_whose_bytes_look_like_terminal_codes_are_text():
    assert decode("Note: 万丈 Ĉć".encode("utf-32")) == "Note: 万丈 Ĉć"
