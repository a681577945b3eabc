-- Replaces the entry KEYS[1] with the tombstone ARGV[1] for ARGV[2] milliseconds.
-- The DEL lets the SET through when Redis is out of memory.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return {}
