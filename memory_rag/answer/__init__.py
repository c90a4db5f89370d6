"""One grounded turn: recall, the section that a model reads, citations, quotations, and what is stored of it."""
