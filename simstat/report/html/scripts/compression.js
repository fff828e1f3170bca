// Decoding of the data that the page embeds as gzip in base 64.

/** Return a `Response` whose body is the decompressed content. */
export function decompress(base64, contentType = "text/plain") {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": contentType } });
}
