%% Three kinds of work, which print the CPU time that they took. It needs one scheduler: +S1.
-module(shares).
-export([main/1]).

%% The scheduler runs after every few thousand calls. Its time is on the clock but under no function,
%% so each call does much.
-define(MIX(X), ((X) * 7 rem 1013 * 11 rem 1019 * 13 rem 1021 * 17 rem 1031 * 19 rem 1033)).

crunch(0, X) -> X;
crunch(N, X) -> crunch(N - 1, ?MIX(X * 31 + N)).

fibonacci(N, X) when N < 2 -> ?MIX(X);
fibonacci(N, X) -> fibonacci(N - 1, fibonacci(N - 2, ?MIX(X + N))).

hash(0, X) -> X;
hash(N, X) -> hash(N - 1, erlang:phash2(?MIX(X + N))).

arithmetic() -> crunch(5000000, 1) + 1.
recursive() -> fibonacci(30, 1) + 1.
hashing() -> hash(1500000, 1) + 1.

read(Task, Name) ->
    {ok, Text} = file:read_file(["/proc/self/task/", Task, "/", Name]),
    Text.

%% The scheduler's thread got its present name in OTP 26.
scheduler() ->
    {ok, Tasks} = file:list_dir("/proc/self/task"),
    hd([Task || Task <- Tasks,
                lists:member(read(Task, "comm"), [<<"1_scheduler\n">>, <<"erts_sched_1\n">>])]).

cpu_time(Task) -> binary_to_integer(hd(binary:split(read(Task, "schedstat"), <<" ">>))).

measure(Task, Work) ->
    Start = cpu_time(Task),
    Work(),
    cpu_time(Task) - Start.

main(_) ->
    Task = scheduler(),
    Works = [fun arithmetic/0, fun recursive/0, fun hashing/0],
    Times = [{Work, measure(Task, Work)} || _ <- lists:seq(1, 3), Work <- Works],
    [io:format("shares:~s/0 ~b~n", [element(2, erlang:fun_info(Work, name)),
                                    lists:sum(proplists:get_all_values(Work, Times))])
     || Work <- Works],
    halt().
