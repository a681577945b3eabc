-- The end of append.lua, which adds its record to the index.
local indexing = open_index()
if indexing then
  if through == previous then add_record(position, body) else catch_up() end
  save_index()
end
return reply
