"""Points in delimited text, from any logger or spreadsheet."""
