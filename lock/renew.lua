-- Extends the lock if this token holds it.
-- KEYS: lock. ARGV: token, TTL in ms, 1 under Redlock. Returns 1 if it was held.
local holder = redis.call('GET', KEYS[1])
if holder == ARGV[1] then
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
-- A holder that won a bare majority spreads to the other nodes, so that it
-- survives losing one. The node's vote counts only from the next renewal.
if ARGV[3] == '1' and (not holder or string.sub(holder, 1, 5) == 'next:') then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 0
