"""What happened when: results as one web page and three CSV files."""
