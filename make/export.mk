# pprof's files and the data of the web page are compressed.
ANALYSIS_LIBS += -lz
COMMAND_LIBS += -lz

# The readers that check our exports: Go's pprof, and callgrind_annotate.
PACKAGES_test += golang-1.19-go valgrind libdevel-nytprof-perl
