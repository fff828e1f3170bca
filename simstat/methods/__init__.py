"""Built-in regression methods. Each module defines one method and gives it its name."""
