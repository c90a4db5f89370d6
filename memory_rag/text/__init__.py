"""Pure functions over text: decoding, outlines, chunking, word analysis and token counts."""
