# Sources a user's file, describes its functions, and then answers calls until its input ends.
# Requests come in R's own serialisation, and each answer is a line of JSON.
local({
  arguments <- commandArgs(trailingOnly = TRUE)
  requests <- file("stdin", "rb")
  answers <- file(arguments[2], "wb", raw = TRUE)
  # R decodes source code and text in the locale's character set, and Python sends UTF-8.
  for (locale in c("C.UTF-8", "en_US.UTF-8")) {
    if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", locale))
  }
  for (script in arguments[-(1:2)]) sys.source(script, environment())

  # A connection that re-encodes a file stops at the first invalid byte, with only a warning.
  validate_encoding <- function(path, encoding) {
    connection <- gzfile(path, "rb")
    on.exit(close(connection))
    bytes <- raw()
    while (length(chunk <- readBin(connection, "raw", file.size(path)))) bytes <- c(bytes, chunk)
    encoding <- sub("-BOM$", "", encoding)
    decode_bytes <- function(substitute) {
      iconv(list(bytes), encoding, "", sub = substitute, toRaw = TRUE)[[1]]
    }
    decoded <- decode_bytes("0")
    if (!is.na(invalid_index <- match(TRUE, decoded != decode_bytes("1")))) {
      line <- sum(decoded[seq_len(invalid_index)] == charToRaw("\n")) + 1
      template <- "%s, line %d, is not valid %s. Save the file with that encoding."
      if (!l10n_info()[["UTF-8"]]) template <- "%s, line %d, needs a UTF-8 locale to be read as %s."
      stop(sprintf(template, basename(path), line, encoding), call. = FALSE)
    }
  }

  trace_accesses(validate_encoding)

  packages <- function() {
    paths <- lapply(setdiff(loadedNamespaces(), "base"), getNamespaceInfo, "path")
    file.path(unlist(paths), "DESCRIPTION")
  }
  loaded <- 0
  answer <- function(compute) {
    warned <- character()
    trace <- character()
    outcome <- tryCatch(
      withCallingHandlers(
        c(value = compute()),
        warning = function(w) {
          warned <<- c(warned, conditionMessage(w))
          tryInvokeRestart("muffleWarning")
        },
        error = function(e) {
          calls <- vapply(sys.calls(), function(call) deparse(call[[1]], nlines = 1), "")
          trace <<- calls[seq_along(calls) > match("do.call", calls, length(calls))]
        }
      ),
      error = function(e) c(error = quoted(conditionMessage(e)), trace = items(quoted(trace)))
    )
    if (length(warned)) outcome[["warnings"]] <- items(quoted(warned))
    if (length(accesses)) outcome[["accesses"]] <- items(accesses)
    if (loaded != length(loadedNamespaces())) outcome[["packages"]] <- items(quoted(packages()))
    accesses <<- character()
    loaded <<- length(loadedNamespaces())
    writeLines(entries(names(outcome), outcome), answers, useBytes = TRUE)
    flush(answers)
  }

  result_names <- list() # by function
  describe <- function(name, effects) {
    given <- formals(get(name, globalenv()))
    defaults <- vapply(given, function(default) {
      if (identical(default, quote(expr = ))) return("[]")
      if (is.character(default)) return(items(quoted(default)))
      items(if (is.numeric(default)) numbers(default) else "{}")
    }, "")
    reached <- mget(find_reachable_names(c(name, list_words(effects)), effects), globalenv())
    result_names[[name]] <<- collect_result_names(Filter(is.function, reached))
    pieces <- vapply(reached, dump_value, "")
    text <- c(R.version.string, rng_code, dump_value(effects), names(pieces), pieces)
    entries(c("arguments", "text"), c(entries(names(given), defaults), items(quoted(text))))
  }

  # The first element of .Random.seed encodes the three kinds of RNGkind(). See ?.Random.seed.
  rng_code <- NULL
  seed_generator <- function(random_words) {
    kind <- rng_code %% 100L
    is_twister <- kind == 3L
    is_box_muller <- rng_code %/% 100L %% 100L == 2L
    if (!is_twister || is_box_muller) {
      # Sizes the state, seeds a user-supplied generator, and drops Box-Muller's spare draw.
      assign(".Random.seed", rng_code, globalenv())
      set.seed(sum(random_words[1], na.rm = TRUE))
    }
    if (is_twister) {
      assign(".Random.seed", c(rng_code, 624L, random_words), globalenv())
    } else if (kind != 5L) {
      # A 32-bit seed would repeat among replications. Words of 30 bits are valid for every kind,
      # and Knuth's generators keep their position after the first 100.
      state <- get(".Random.seed", globalenv())
      indices <- seq_len(min(length(state) - 1, 100))
      state[indices + 1] <- bitwAnd(random_words[indices], 2^30 - 1)
      assign(".Random.seed", state, globalenv())
    }
    if (kind == 7L) parallel::mc.reset.stream() # L'Ecuyer-CMRG: the streams of forked processes
  }

  # R would match a factor `n` to a parameter `nboot` before `...`, unless that has an exact match.
  # An empty argument is one, and leaves the parameter at its default.
  call_with_exact_names <- function(name, supplied) {
    parameters <- names(formals(get(name, globalenv())))
    unmatched <- setdiff(names(supplied), c(parameters, ""))
    for (parameter in setdiff(parameters[cumsum(parameters == "...") == 0], names(supplied))) {
      if (any(startsWith(parameter, as.character(unmatched)))) supplied[parameter] <- alist(x = )
    }
    do.call(name, supplied, envir = globalenv())
  }

  answer(function() {
    set.seed(0)
    source(arguments[1], encoding = "UTF-8-BOM")
    import_accesses <- accesses
    set.seed(0)
    rng_code <<- get(".Random.seed", globalenv())[1]
    effects <- list_unknown_effects(sourced_files)
    own <- Filter(function(name) is.function(get(name, globalenv())), ls(globalenv()))
    described <- entries(own, vapply(own, describe, "", effects))
    accesses <<- import_accesses
    described
  })
  repeat {
    size <- readBin(requests, "integer")
    if (!length(size)) break
    request <- unserialize(readBin(requests, "raw", size))
    seed_generator(request[[3]])
    answer(function() {
      result <- call_with_exact_names(request[[1]], lapply(request[[2]], restore_step_result))
      if (!is.null(request[[4]])) return(encode_step_result(result, request[[4]]))
      as_json(regrouped(result, result_names[[request[[1]]]]))
    })
  }
}, new.env(parent = baseenv()))
