import pytest
from pydantic import RootModel

from memory_rag import InputError, Media, Message


def test_media_is_read_from_a_path_at_once(tmp_path):
    (tmp_path / "Photo.PNG").write_bytes(b"png")
    assert Media.from_path(tmp_path / "Photo.PNG") == Media(media_type="image/png", data=b"png", filename="Photo.PNG")


def test_a_url_is_kept_and_a_data_url_is_decoded():
    assert Media.from_url("https://example.com/a.pdf?v=2").media_type == "application/pdf"
    assert Media.from_url("data:audio/wav;base64,d2F2") == Media(media_type="audio/wav", data=b"wav")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Media.from_path("missing.png"), "Cannot read missing.png"),
        (lambda: Media.from_url("https://example.com/photo"), "media_type="),
        (lambda: Media.from_url("photo.png"), "from_path"),
        (lambda: Media.from_url("data:image/png;base64,???"), "Cannot use"),
        (lambda: Media(media_type="video/mp4", data=b"x"), "media_type"),
        (lambda: Media(media_type="image/png"), "data= or url="),
        (lambda: Media(media_type="image/png", data="text"), "bytes"),
        (lambda: Message("user", b"bytes"), "not bytes"),
    ],
)
def test_unusable_content_is_refused(make, reason):
    with pytest.raises(InputError, match=reason):
        make()


def test_content_takes_the_forms_that_callers_have():
    photo = Media(media_type="image/png", data=b"png")
    assert Message("user", photo).media == Message("user", ["Look", photo]).media == (photo,)
    assert Message("user", RootModel[list[int]]([1, 2])).text == "[1, 2]"
    assert Message("assistant", None).text == ""
