"""All that knows a human language: words, sentences, dates, and the cues in a question. Most cues are English."""
