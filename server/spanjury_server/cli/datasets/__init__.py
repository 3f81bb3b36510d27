"""The commands that move rows and labels in and out."""
