# Finds the code that a user's function depends on. server.R sources this file.
dynamic_lookups <- c(
  "get", "get0", "mget", "dynGet", "getFunction", "getAnywhere", "getS3method", "match.fun", "eval",
  "evalq", "eval.parent", "exec", "globalenv", ".GlobalEnv", "as.environment", "parent.frame",
  "as.formula", "formula", "reformulate"
)

list_words <- function(code) {
  if (is.function(code)) return(c(list_words(formals(code)), list_words(body(code))))
  if (is.symbol(code) || is.character(code)) return(as.character(code))
  if (is.call(code) || is.list(code)) unlist(lapply(as.list(unclass(code)), list_words))
}

dump_value <- function(value) {
  if (is.function(value) && identical(environment(value), globalenv())) {
    return(paste(deparse(value, control = "exact"), collapse = " "))
  }
  writeBin(serialize(value, NULL, version = 2), path <- tempfile())
  unname(tools::md5sum(path))
}

find_function <- function(name) if (nzchar(name)) get0(name, globalenv(), mode = "function")

# Whether `code` passes a computed function, which may be a string, to do.call, sapply or the like.
has_computed_callee <- function(code, variables = NULL) {
  if (is.function(code)) return(has_computed_callee(body(code), names(formals(code))))
  if (!is.call(code) && !is.list(code)) return(FALSE)
  parts <- as.list(unclass(code))
  callee <- if (is.call(code)) find_function(sub("^base::", "", deparse(code[[1]])[1]))
  parameter <- if (identical(callee, do.call)) "what" else if (!is.primitive(callee)) {
    if (is.function(callee)) intersect(c("FUN", "f"), names(formals(callee)))[1]
  }
  if (length(parameter) && !is.na(parameter) && !identical(environment(callee), globalenv())) {
    arguments <- code[!vapply(parts, identical, NA, quote(...))]
    passed <- tryCatch(match.call(callee, arguments)[[parameter]], error = function(e) NA)
    is_certain <- if (is.symbol(passed)) {
      !as.character(passed) %in% variables && is.function(find_function(as.character(passed)))
    } else if (is.call(passed)) {
      deparse(passed[[1]])[1] %in% c("function", "::")
    } else {
      is.null(passed) || is.character(passed)
    }
    if (!is_certain) return(TRUE)
  }
  any(vapply(parts, has_computed_callee, NA, variables))
}

# Whether `name` may be an S3 method: split at some dot, it has a generic or a class that is used.
may_be_dispatched <- function(name, used) {
  dots <- setdiff(gregexpr(".", name, fixed = TRUE)[[1]], -1:1)
  length(dots) > 0 && any(c(substring(name, 1, dots - 1), substring(name, dots + 1)) %in% used)
}

# The globals that `code`, which has the words `used`, can reach: all of them, if that is uncertain.
find_reachable_names <- function(used, code) {
  globals <- sort(setdiff(ls(globalenv(), all.names = TRUE), ".Random.seed"), method = "radix")
  reached <- character()
  repeat {
    if (any(dynamic_lookups %in% used) || has_computed_callee(code)) return(globals)
    is_used <- globals %in% used | vapply(globals, may_be_dispatched, NA, used)
    if (!length(added <- setdiff(globals[is_used], reached))) return(globals[globals %in% reached])
    reached <- c(reached, added)
    code <- mget(added, globalenv())
    for (value in code) {
      scope <- if (is.function(value)) environment(value) else value
      if (is.environment(scope) && environmentName(scope) == "") {
        code <- c(code, as.list.environment(scope))
      }
    }
    used <- c(used, list_words(code))
  }
}

# The top-level statements of `files` that may do more than bind a name.
list_unknown_effects <- function(files) {
  statements <- unlist(lapply(files, function(file) {
    as.list(parse(text = readLines(file, warn = FALSE), keep.source = FALSE))
  }), recursive = FALSE)
  words <- list_words(statements)
  Filter(function(statement) {
    is_assignment <- is.call(statement) && deparse(statement[[1]])[1] %in% c("<-", "=")
    if (!is_assignment || !is.symbol(statement[[2]])) return(TRUE)
    # A call whose result is not used is there for its effect: `old <- options(warn = 2)`.
    name <- as.character(statement[[2]])
    is.call(statement[[3]]) && sum(words == name) == 1 && !is.function(get0(name, globalenv()))
  }, statements)
}
