-- Gives the witness KEYS[1] the value ARGV[1] for ARGV[2] milliseconds, and
-- returns what it held. With no value it only looks, and fails on a replica.
-- The DEL lets the SET through when Redis is out of memory.
local found = redis.pcall('GET', KEYS[1])
if ARGV[1] == '' then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
else
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return type(found) == 'string' and found or ''
