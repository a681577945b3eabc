-- Draws a fencing number for the lock's holder. Run twice, it skips one.
-- KEYS: lock, counter. ARGV: token. Returns the number, or 0 if the token does not hold the lock.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end
-- The clock carries the order over a lost counter, and the counter over a clock set back.
local now = redis.call('TIME')
local last = tonumber(redis.call('GET', KEYS[2])) or 0
local number = math.max(now[1] * 1000000 + now[2], last + 1)
redis.call('SET', KEYS[2], string.format('%.0f', number))
return number
