"""Markets with one path: files, frames and earlier runs."""
