"""One adapter a file: `name.py` holds the class `Name`."""
