"""The Matplotlib renderer of chart specifications."""
