"""Words at their places on a page, from a PDF or from OCR, to headings, paragraphs and tables.

`spans` joins words into the cells of rows, `margins` drops running headers, `columns` and `direction` find the order
of reading, `tables` (with `grid` and `headers`) and `paragraphs` make blocks, and `writing` puts those under headings.
"""
