"""Chart records, which are independent of the renderer."""
