VMScopeOldSqueak subclass: #CogLookalike instanceVariableNames: '' classVariableNames: 'Bytes Selector' poolDictionaries: '' category: 'VMScope-Tests'!

CogLookalike comment: 'I am a dialect with a debugger''s map, which this image lacks. My class also passes for the method Work>>heavy of the stand-in for Cog.'!

!CogLookalike class methodsFor: 'playing'!
pretend
	Bytes := (Array new: 56) , #(16r4C 16rE1 3 16rE8 16rF1 16r60 16r72 16r80 16rD8 16r21 16rC8 16rF9 3 0 16r79 16r5C).
	Selector := #hash.
	Work compile: 'heavy'.
	Work class compile: 'compiledMethodAt: aSelector ^ CogLookalike'
!
changeBytecode
	Bytes at: 63 put: 16r73
!
changeSelector
	Selector := #identityHash
!
numLiterals
	^ 6
!
literalAt: index
	^ Selector
!
initialPC
	^ 57
!
size
	^ Bytes size
!
at: pc
	^ Bytes at: pc
! !

!CogLookalike class methodsFor: 'dialect'!
sourceOf: aMethod
	^ 'heavy
	self + 1009.
	self hash.
	^ 0'
!
rangeOfPC: pc in: aMethod
	^ pc = 64 ifTrue: [27 to: 30] ifFalse: [8 to: 11]
! !
