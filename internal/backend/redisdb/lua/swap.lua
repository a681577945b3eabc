-- Compare-and-swap steps on sections of entries: see backend.Swap.
-- KEYS: the entries, and perhaps a canary that must be on this server.
-- ARGV: the time in milliseconds, one string of each
-- entry's step and expected token, then each entry's section.
-- Each reply is n (not done), y (done), w (and watched) or h (and healed),
-- followed by its data; or l (not done, and the entry is too large to return).
local HEADER, PEEK, NEVER, EXTENDED, WATCHED, GRACE, MAX_OTHERS = 64, 4096, 281474976710655, 64, 128, 1000, 3
local LARGE = 32768 -- a script takes Redis several times as long as a plain read to return an entry
local NONE, TOMBSTONE = '\0\0\0\0\0\0\0\0', '\0\0\0\0\0\0'
local LAST_PEEKED = '4095' -- Redis is slow to turn a number into an argument
local call, try, decode = redis.call, redis.pcall, struct.unpack
local sub, byte, char, format = string.sub, string.byte, string.char, string.format
local now, time_bytes = tonumber(ARGV[1])

-- Bytes of an entry, without copying a large one into Lua to see its headers.
local function slice(key, peek, from, length)
  if from + length <= #peek then return sub(peek, from + 1, from + length) end
  return call('GETRANGE', key, format('%d', from), format('%d', from + length - 1))
end

local function mark_watched(header)
  return sub(header, 1, 25) .. char(bit.bor(byte(header, 26), WATCHED)) .. sub(header, 27)
end

-- Whether a step is for the section in the other form of its type: see entry.Twin. A commit
-- may replace the plain section that it leased, and a plain take must not pass an extended one.
local function for_twin(section, step, expect, other)
  local extended = bit.band(byte(section, 26), EXTENDED) > 0
  local wanted = step == 't' and not extended or step == 'c' and extended and sub(other, 12, 19) == expect
  return wanted and bit.bxor(byte(section, 6), byte(other, 6)) == 128 and sub(section, 7, 11) == sub(other, 7, 11)
end

local function swap(key, section, step, expect)
  local _, _, fingerprint, new_token, drop = decode('>BI4c6c8I6', section)
  if step == 't' then
    if not time_bytes then
      local time = call('TIME')
      time_bytes = struct.pack('>I4', (time[1] * 1000000 + time[2]) % 4294967296)
    end
    section = sub(section, 1, 15) .. time_bytes .. sub(section, 20)
    if expect == NONE and drop > now and drop < NEVER then -- a cold key needs one command
      local set = try('SET', key, section, 'NX', 'PX', format('%d', drop - now))
      if set and set.ok then return 'y' .. section end
    end
  end
  local peek, healed = try('GETRANGE', key, '0', LAST_PEEKED), false
  if type(peek) ~= 'string' then peek, healed = '', true end
  local size = #peek < PEEK and #peek or call('STRLEN', key)

  local at, token, own, own_at, others, last_drop, kept = 0, NONE, nil, nil, nil, 0, 0
  while at + HEADER <= size do
    local header = size == HEADER and peek or slice(key, peek, at, HEADER)
    local version, length, its_fingerprint, its_token, its_drop = decode('>BI4c6c8I6', header)
    length = HEADER + length
    if version ~= 0xC1 or at + length > size then break end
    if not own and (its_fingerprint == fingerprint or for_twin(section, step, expect, header)) then
      own, own_at, token = header, at, its_token
    else
      local tombstone = its_fingerprint == TOMBSTONE
      if tombstone and not own then token = its_token end
      if its_drop > now and (tombstone or kept < MAX_OTHERS) then
        others = others or {}
        others[#others + 1] = {at, length}
        last_drop = math.max(last_drop, its_drop)
        if not tombstone then kept = kept + 1 end
      end
    end
    at = at + length
  end

  if token ~= expect or not (own or step == 't') then
    if own and step == 't' and sub(token, 1, 4) == sub(new_token, 1, 4) then return 'y' .. own end
    if own and token == new_token then return 'w' end -- delivered twice; someone may have watched
    if size == 0 or (step ~= 't' and step ~= 'w') then return 'n' end
    return size < LARGE and 'n' .. slice(key, peek, 0, size) or 'l'
  end

  local watched = own and byte(own, 26) >= WATCHED
  if step == 'w' then
    if not watched then call('SETRANGE', key, format('%d', own_at), mark_watched(own)) end
    return 'y' .. own
  elseif step == 'n' and watched then
    section = mark_watched(section)
  elseif step == 'r' then
    section, drop = '', 0
  end

  if last_drop > drop then drop = last_drop end
  local ttl, least = drop - now, watched and GRACE or 1
  if ttl < least then ttl = least end
  if own and step ~= 'c' and step ~= 'r' then
    call('SETRANGE', key, format('%d', own_at), section)
    if drop == NEVER then call('PERSIST', key) else call('PEXPIRE', key, format('%d', ttl)) end
  else
    local whole = section
    if others then
      for _, other in ipairs(others) do whole = whole .. slice(key, peek, other[1], other[2]) end
    end
    if whole == '' then
      call('DEL', key)
    elseif drop == NEVER then
      call('SET', key, whole)
    else
      call('SET', key, whole, 'PX', format('%d', ttl))
    end
  end
  if step == 't' then return ((healed or at < size and not own) and 'h' or 'y') .. section end
  return watched and 'w' or 'y'
end

local count, replies = #ARGV - 2, {}
if #KEYS > count and call('EXISTS', KEYS[#KEYS]) == 0 then return redis.error_reply('ERR the canary is not on this server') end
for i = 1, count do replies[i] = swap(KEYS[i], ARGV[i + 2], decode('c1c8', ARGV[2], 9 * i - 8)) end
return replies
