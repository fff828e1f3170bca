# Records the files, listings, variables and commands that R code uses. server.R sources this file.
accesses <- character() # since the last response, each as the JSON array [type, name]
sourced_files <- character()

record_access <- function(type, names) {
  if (!is.character(names)) return()
  names <- names[nzchar(trimws(names)) & !is.na(names)]
  if (!type %in% c("variable", "command")) {
    names <- path.expand(names)
    names <- ifelse(startsWith(names, "/"), names, file.path(getwd(), names))
    for (root in c(.libPaths(), R.home(), tempdir())) {
      names <- names[!startsWith(as.character(names), root)]
    }
  }
  accesses <<- union(accesses, sprintf("[%s,%s]", quoted(type), quoted(names)))
}

# Calls `before` with the calling function and the arguments of each call to the base function
# `name`. With `user_only`, it skips the calls of packages, which describe the machine.
wrap_base_function <- function(name, before, user_only = FALSE) {
  original <- get(name, baseenv())
  unlockBinding(name, baseenv())
  assign(name, function(...) {
    if (!user_only || identical(topenv(parent.frame()), globalenv())) {
      before(if (sys.parent()) sys.function(sys.parent()), ...)
    }
    original(...)
  }, baseenv())
}

trace_accesses <- function(validate_encoding) {
  record_open <- function(.caller, description = "", open = "", ...) {
    record_access(if (grepl("[wa]", open)) "written" else "file", description)
  }
  wrap_base_function("gzfile", record_open)
  wrap_base_function("file", function(.caller, description = "", open = "", blocking = TRUE,
                                      encoding = getOption("encoding"), ...) {
    record_open(.caller, description, open)
    exists <- isTRUE(file.size(description) > 0)
    if (exists && identical(.caller, source)) {
      sourced_files <<- union(sourced_files, normalizePath(description))
    }
    decodes <- open %in% c("", "r", "rt") && !encoding %in% c("native.enc", "")
    if (decodes && exists) validate_encoding(description, encoding)
  })
  for (name in c("file.exists", "dir.exists")) {
    wrap_base_function(name, function(.caller, ...) record_access("presence", c(...)))
  }
  for (name in c("list.files", "dir")) {
    wrap_base_function(name, function(.caller, path = ".", pattern, all.files, full.names,
                                      recursive = FALSE, ...) {
      record_access("pattern", file.path(path, if (recursive) "**" else "*"))
    }, user_only = TRUE)
  }
  record_first <- function(type) function(.caller, x = NULL, ...) record_access(type, x)
  wrap_base_function("Sys.glob", record_first("pattern"), user_only = TRUE)
  wrap_base_function("Sys.getenv", record_first("variable"), user_only = TRUE)
  for (name in c("system", "system2", "pipe")) {
    wrap_base_function(name, function(.caller, command = NULL, args = NULL, ...) {
      record_access("command", paste(c(command, if (is.character(args)) args), collapse = " "))
    }, user_only = TRUE)
  }
}
