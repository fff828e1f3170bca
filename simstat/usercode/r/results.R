# Encodes the return value of a user's function as JSON. server.R sources this file.
broom_fields <- c("std.error", "conf.low", "conf.high", "p.value")
fields <- c("estimate", "se", "df", "lower", "upper", "p", broom_fields)

quoted <- function(x) {
  x <- gsub("([\"\\\\])", "\\\\\\1", enc2utf8(as.character(x)), useBytes = TRUE)
  if (any(grepl("[\001-\037]", x, useBytes = TRUE))) {
    for (code in 1:31) {
      x <- gsub(intToUtf8(code), sprintf("\\u%04x", code), x, fixed = TRUE, useBytes = TRUE)
    }
  }
  Encoding(x) <- "UTF-8"
  paste0("\"", x, "\"", recycle0 = TRUE)
}
items <- function(x) paste0("[", paste(x, collapse = ","), "]")
entries <- function(keys, x) {
  paste0("{", paste0(quoted(keys), ":", x, collapse = ",", recycle0 = TRUE), "}")
}
numbers <- function(x) {
  text <- sprintf("%.17g", as.double(x))
  text[is.na(x)] <- "NaN"
  sub("Inf", "Infinity", text, fixed = TRUE)
}

# A JSON object if `keys` are unique, and otherwise an array, whose elements count by position.
encode_collection <- function(keys, elements) {
  duplicate_index <- anyDuplicated(keys)
  if (duplicate_index && any(keys %in% fields)) {
    stop(sprintf("the result has several values named '%s'", keys[duplicate_index]), call. = FALSE)
  }
  if (is.null(keys) || duplicate_index) items(elements) else entries(keys, elements)
}

as_json <- function(x) {
  if (is.data.frame(x)) {
    rows <- if (.row_names_info(x) > 0) rownames(x)
    if (is.character(x[["term"]])) { # as broom::tidy names its rows
      rows <- x[["term"]]
      x[["term"]] <- NULL
    }
    x <- lapply(x, `names<-`, rows)
  }
  if (is.null(x)) return("null")
  if (is.list(x)) return(encode_collection(names(unclass(x)), vapply(unclass(x), as_json, "")))
  if ((is.character(x) || is.factor(x)) && length(x) == 1) return(quoted(x))
  if (!is.numeric(x) && !is.logical(x)) return(entries("<R class>", quoted(class(x)[1])))
  # One number often carries a name by accident, as coef(fit)["x"] does.
  if (length(x) == 1) return(numbers(x))
  if (is.matrix(x)) {
    rows <- lapply(seq_len(nrow(x)), function(i) x[i, ])
    return(as_json(`names<-`(rows, rownames(x))))
  }
  encode_collection(names(x), numbers(x))
}

# The names in the code: the argument names of calls to `constructors`, and all argument names and
# string literals if `constructors` is NULL.
find_literal_names <- function(code, constructors = NULL) {
  if (is.function(code)) code <- list(formals(code), body(code))
  if (is.character(code) && is.null(constructors)) return(code)
  if (!is.call(code) && !is.list(code)) return(NULL)
  code <- if (is.call(code)) code else unclass(code)
  selected <- is.call(code) && (is.null(constructors) || deparse(code[[1]])[1] %in% constructors)
  nested <- lapply(as.list(code), find_literal_names, constructors)
  c(if (selected) names(code), unlist(nested, use.names = FALSE))
}

# R joins names with a dot: c(p = c(adj = 1)) and c(p.adj = 1) are the same value. Only the code
# tells them apart, so this collects the fields that it passes to a constructor, and the
# names that it spells out.
collect_result_names <- function(code) {
  constructors <- c("c", "list", "data.frame", "base::c")
  list(
    prefixes = intersect(fields, find_literal_names(code, constructors)),
    literals = unique(find_literal_names(code))
  )
}

# Turns a vector or matrix whose names are fields into a list by field. c(estimate = coef(fit)) has
# the names estimate.a and estimate.b, which become the estimands a and b of the field estimate.
regrouped <- function(x, result_names) {
  keys <- if (is.matrix(x)) colnames(x) else names(x)
  dotted_fields <- paste(gsub(".", "[.]", broom_fields, fixed = TRUE), collapse = "|")
  heads <- sub(sprintf("^(%s|[^.]*)([.].*)?$", dotted_fields), "\\1", keys, perl = TRUE)
  if (!is.atomic(x) || !any(heads %in% fields)) return(x)
  if (is.matrix(x)) {
    if (!any(keys %in% fields) && !is.null(rownames(x)) && ncol(x) > 1) return(x)
    columns <- lapply(seq_along(keys), function(j) {
      if (is.null(rownames(x))) unname(x[, j]) else `names<-`(as.list(x[, j]), rownames(x))
    })
    return(`names<-`(columns, keys))
  }
  joined <- heads %in% setdiff(result_names[["prefixes"]], keys) &
    !keys %in% result_names[["literals"]]
  estimands <- `names<-`(x, substring(keys, nchar(heads) + 2))[joined]
  c(split(estimands, factor(heads[joined], unique(heads[joined]))), as.list(x[!joined]))
}
