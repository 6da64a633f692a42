# pprof's files and the data of the web page are compressed.
ANALYSIS_LIBS += -lz
COMMAND_LIBS += -lz
