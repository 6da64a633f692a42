# Prints the CPU time of two methods. With the argument "enable" it turns YJIT on, as Rails does.
def step(value, index) = (value * 31 + index) & 0xffff

def inner(count)
  value = index = 0
  value = step(value, index += 1) while index < count
  value
end

def arithmetic = inner(20_000)

def allocating = Array.new(2000) { |index| "item #{index}" }.size

def clock = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

RubyVM::YJIT.enable if ARGV.first == 'enable'
seconds = Float(ARGV.last)
# Until a method is compiled, its time is the interpreter's.
40.times { arithmetic + allocating }
{ arithmetic: seconds, allocating: seconds / 2 }.each do |name, time|
  start = clock
  send(name) while clock - start < time
  puts "#{name} #{clock - start}"
end
