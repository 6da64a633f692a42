"Runs a script headless, in an image that prepare_image.py has made:

	squeakvm IMAGE harness.st VIEWER OUTPUT FILE-IN... SCRIPT

The script writes to the global Out, which is the file OUTPUT. An error ends that with a line 'FAILED: ...' and the stack, where the image would otherwise wait in a debugger."
| index name |
Smalltalk at: #Out put: (FileStream newFileNamed: (Smalltalk getSystemAttribute: 4)).
Processor activeProcess errorHandler:
	[:text :receiver |
	(Smalltalk at: #Out) cr; nextPutAll: 'FAILED: ', text; cr; nextPutAll: thisContext sender shortStack; close.
	Smalltalk quitPrimitive].
Utilities classPool at: #AuthorInitials put: 'test'.
SyntaxError class compile: 'errorInClass: class withCode: code doitFlag: flag  self error: code'.
(FileStream readOnlyFileNamed: (Smalltalk getSystemAttribute: 3)) fileIn.
index := 5.
[name := Smalltalk getSystemAttribute: index.
(Smalltalk getSystemAttribute: index + 1) notNil] whileTrue:
	[(FileStream readOnlyFileNamed: name) fileIn.
	index := index + 1].
Compiler evaluate: (FileStream readOnlyFileNamed: name) contentsOfEntireFile.
(Smalltalk at: #Out) close.
Smalltalk quitPrimitive
