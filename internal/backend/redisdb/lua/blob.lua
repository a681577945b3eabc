-- Reads the header of the blob KEYS[1], and ARGV[2] bytes from ARGV[1] after it.
local from = BLOB_HEADER + ARGV[1]
return {blob_header(KEYS[1]), redis.call('GETRANGE', KEYS[1], from, from + ARGV[2] - 1)}
