Object subclass: #Work instanceVariableNames: '' classVariableNames: '' poolDictionaries: '' category: 'VMScope-Tests'!

!Work class methodsFor: 'work'!
light
	| sum |
	sum := 0.
	1 to: 200000 do: [:i | sum := sum + i \\ 1009].
	^ sum
!
heavy
	| sum |
	sum := 0.
	1 to: 500000 do: [:i | sum := sum * 3 + i \\ 997].
	^ sum
!
allocate
	| kept |
	kept := Array new: 3000.
	1 to: 9000 do: [:i | kept at: i \\ 3000 + 1 put: {i printString. i asFloat. Array new: i \\ 90}].
	^ kept
!
for: milliseconds do: aBlock
	| end |
	end := Time millisecondClockValue + milliseconds.
	[aBlock value.  Time millisecondClockValue < end] whileTrue
!
untilSampled: count do: aBlock
	| goal |
	goal := (VMScope status at: #taken) + count.
	[10 timesRepeat: aBlock.  (VMScope status at: #taken) < goal] whileTrue
!
cpu
	"The seconds of CPU time that the VM has used while sampled."

	^ VMScope status at: #cpu
!
say: key is: value
	(Smalltalk at: #Out) nextPutAll: key; nextPut: $=; nextPutAll: value asString; cr
!
whyNot: aBlock
	aBlock ifError: [:text :receiver | ^ text].
	^ 'it worked'
! !
