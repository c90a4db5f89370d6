from email.message import EmailMessage

from fpdf import FPDF


def message(subject, body):
    mail = EmailMessage()
    mail["Subject"], mail["From"], mail["Date"] = subject, "Café <shop@example.com>", "Fri, 03 May 2024 10:00:00 +0000"
    mail.set_content(body)
    return mail


def test_a_message_gives_its_headers_and_one_form_of_its_body(read, place):
    mail = message("Größe", "View this in your browser.")
    mail.add_alternative("<p>Your <b>lid</b> has shipped.</p>", subtype="html")
    document = read(mail.as_bytes(), "a.eml")
    assert document.text == (
        "Subject: Größe\nFrom: Café <shop@example.com>\nDate: Fri, 03 May 2024 10:00:00 +0000\n\nYour lid has shipped."
    )
    assert place(document, "lid").heading == "Größe"


def test_readable_attachments_are_included_and_others_are_reported(read, place):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("Helvetica")
    pdf.cell(text="Total 79")
    mail = message("Order", "See attached.")
    mail.add_attachment(b"%PDF-1.4\nbroken", "application", "pdf", filename="broken.pdf")
    mail.add_attachment(b"\x89PNG", "image", "png", filename="logo.png")
    mail.add_attachment(bytes(pdf.output()), "application", "octet-stream", filename="reçu.pdf")
    mail.add_attachment(message("Earlier", "Is it in stock?"))
    document = read(mail.as_bytes(), "a.eml")
    assert (place(document, "Total 79").heading, place(document, "Total 79").page) == ("Attachment: reçu.pdf", 1)
    assert place(document, "in stock").heading == "Earlier"
    assert "broken" not in document.text
    assert [omission.split()[0] for omission in document.omissions] == ["broken.pdf", "logo.png"]


def test_legacy_charsets_raw_headers_and_flowed_lines_are_read(read):
    data = "Subject: Größe\nFrom: <<odd\nContent-Type: text/plain; charset=iso-8859-2; format=flowed\n\n".encode()
    text = read(data + "čtyři \nminuty".encode("iso-8859-2"), "a.eml").text
    assert text == "Subject: Größe\nFrom: <<odd\n\nčtyři minuty"


def test_an_encrypted_message_is_reported(refusal):
    assert refusal("Subject: x\nContent-Type: multipart/encrypted; boundary=b\n\n--b--", "a.eml").reason == "encrypted"


def test_messages_attached_too_deeply_are_left_out(read):
    document = read("Subject: Fwd\nContent-Type: message/rfc822\n\n" * 30 + "Subject: Core\n\nHello", "a.eml")
    assert (document.text.count("Fwd"), "Core" in document.text) == (11, False)
    assert "10 levels" in document.omissions[0]
