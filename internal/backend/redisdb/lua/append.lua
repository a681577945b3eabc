-- Appends one record and makes the change that it announces.
-- KEYS: log, control, settings, filter, filter being built, index.
-- ARGV: random number, the record's body.
-- Returns the time, the position, and the settings' fields and values.
-- Where there is an index, the script goes on with append_index.lua.
local body = ARGV[2]
local kind, first_hash = string.sub(body, 1, 1), 11 + string.byte(body, 10)
local position, incarnation = math.max(now, head + 1), 0
local filter_or_index = redis.call('EXISTS', KEYS[4], KEYS[5], KEYS[6]) > 0

if kind == 'k' and filter_or_index then
  for _, key in ipairs({KEYS[4], KEYS[5]}) do
    local hashes, bits = filter_size(key)
    for at = first_hash, hashes and #body or 0, 8 do
      for i = 0, hashes - 1 do
        redis.call('SETBIT', key, digits(8 * BLOB_HEADER + probe(body, at, i, bits)), '1')
      end
    end
  end
elseif kind == 't' or kind == 'c' then
  local _, counter
  _, incarnation, counter = struct.unpack('>BI4I7', control(KEYS[2]))
  position = math.max(position, counter + 1)
  local time_bytes = struct.pack('>I7', position)
  redis.call('SETRANGE', KEYS[2], 5, kind == 'c' and time_bytes .. time_bytes or time_bytes)
  if kind == 'c' then redis.call('DEL', KEYS[4], KEYS[5]) end
  for at = first_hash, #body, 8 do
    for i = 0, CELLS_PER_TAG - 1 do
      redis.call('SETRANGE', KEYS[2], digits(BLOB_HEADER + 8 * probe(body, at, i, TAG_CELLS) + 1), time_bytes)
    end
  end
end

local previous = head
append(position, incarnation, body)
local reply = {digits(now), digits(position), unpack(callFixingType('HGETALL', KEYS[3]))}
if not filter_or_index then return reply end
